# The start of hpckit's own bash. It has the login's variables, and its functions and aliases as text.

declare _hpckit_variables _hpckit_functions _hpckit_aliases _hpckit_commands # From login_environment.sh.
set +p
exec <&9 9<&-
export -n SHELLOPTS BASHOPTS
# These would change what bash or a standard program does.
unset CDPATH EXECIGNORE FUNCNEST GLOBIGNORE POSIXLY_CORRECT TMOUT GREP_OPTIONS QUOTING_STYLE
cd 2>/dev/null || :

# Has the login a function or an alias of this name?
login_defines() { [[ $'\n'$_hpckit_commands$'\n' == *$'\n'$1$'\n'* || $'\n'$_hpckit_aliases == *$'\n'"alias $1="* ]]; }

# as_login COMMAND [ARGUMENT]...: as the login shell would run it, through a site's or the user's wrapper.
as_login() (
  if login_defines "$1"; then
    shopt -s extglob expand_aliases
    eval "$_hpckit_variables"$'\n'"$_hpckit_functions"$'\n'"$_hpckit_aliases" 2>/dev/null
  fi
  builtin eval "$1" '"${@:2}"'
)

# It has to change this shell's variables, so the login's functions are here for as long as it runs.
if login_defines module && [[ $_hpckit_aliases != *"alias module="* ]]; then
  module() {
    local _hpckit_own _hpckit_options _hpckit_status
    _hpckit_own=$(declare -f) _hpckit_options=$(shopt -p extglob)
    shopt -s extglob
    eval "$_hpckit_functions"
    module "$@"
    _hpckit_status=$?
    # shellcheck disable=SC2086
    builtin unset -f $_hpckit_commands
    eval "$_hpckit_own"$'\n'"$_hpckit_options"
    return "$_hpckit_status"
  }
fi
