# shellcheck disable=SC2016,SC2046,SC2086
builtin shopt -q expand_aliases || builtin unalias -a
builtin set +aeuvxET +o posix -f
builtin trap - DEBUG ERR RETURN HUP INT QUIT PIPE TERM USR1 USR2
builtin shopt -u expand_aliases nocasematch
builtin unset _hpckit

# All that a login shell runs of hpckit's. Its start-up files may have redefined any command, so it only
# writes out what they defined, and hands that and SCRIPT to a new bash. With -p, that one passes exported
# functions and BASH_ENV on to its children without heeding them itself.
_hpckit_hand_over() {
  {
    builtin unset IFS
    builtin unset -v $(builtin compgen -e) # These travel by themselves.
    _hpckit_names=''
    for _hpckit in $(builtin compgen -v); do
      case $_hpckit in
        _ | _hpckit* | BASH* | COMP_* | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO | OPT[EI]??) ;;
        PIPESTATUS | PPID | PS4 | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM | TMOUT | UID) ;;
        *)
          builtin printf '%s=%q\n' "$_hpckit" "${!_hpckit}"
          _hpckit_names+=" $_hpckit"
          ;;
      esac
    done
    builtin printf '_hpckit_variables=%q\n' "$(builtin declare -p OSTYPE $_hpckit_names)"
    _hpckit_names=$(builtin compgen -A function -X '_hpckit*')
    builtin printf '_hpckit_functions=%q\n' "${_hpckit_names:+$(builtin declare -f $_hpckit_names)}"
    builtin printf '_hpckit_aliases=%q\n_hpckit_commands=%q\n' "$(builtin alias -p)" "$_hpckit_names"
    builtin printf '%s\n' "$1"
  } 2>/dev/null | "$BASH" -p -c 'eval "$(cat)"' bash
}
