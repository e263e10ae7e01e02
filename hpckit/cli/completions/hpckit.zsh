#compdef hpckit
_hpckit() {
  local -a found
  found=(${(f)"$("${words[1]}" completion zsh -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -- $found || _files
}
if [[ $funcstack[1] == _hpckit ]]; then _hpckit; else compdef _hpckit hpckit; fi
