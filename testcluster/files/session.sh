#!/bin/sh
# sshd takes the home folder and the shell from /etc/passwd. This does what sshd would do, with the host's own.
cd "$HOME" || exit
unset OLDPWD SHLVL
if [ -n "${SSH_ORIGINAL_COMMAND+set}" ]; then
  set -- -c "$SSH_ORIGINAL_COMMAND"
  unset SSH_ORIGINAL_COMMAND
else
  set -- -l
fi
exec "$SHELL" "$@"
