# build_venv STEP SHELL...: run the step's set-up as far as its venv, here on the login node.
build_venv() {
  check_arguments "$# >= 2"
  local output notes
  rm -f "$run/venvs/${home##*/}.$1".* # A resume that was refused has had this number, and maybe other code.
  output=$(cd "$run/shared" && HPCKIT_RUN_DIR=$run HPCKIT_SHARED_DIR=$run/shared "${@:2}" "$home/$1.venv.sh" 2>&1 </dev/null) ||
    refuse "$(($? == 2 ? 2 : 1))" "${output:-environment.install: the set-up failed without a word}"
  notes=$(sed -n 's/^hpckit: //p' <<<"$output")
  # A build takes minutes. If the user has hung up meanwhile, this write fails and nothing is queued.
  [[ -z $notes ]] || echo "$notes" >&2 || exit
}
