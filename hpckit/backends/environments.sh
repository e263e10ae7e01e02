# shellcheck shell=bash disable=SC2154
# build_venv STEP SHELL...: run the step's set-up as far as its venv, here on the login node.
build_venv() {
  local said news
  rm -f "$run/venvs/${home##*/}.$1".* # A resume that was refused has had this number, and maybe other code.
  said=$(cd "$run/shared" && HPCKIT_RUN_DIR=$run HPCKIT_SHARED_DIR=$run/shared "${@:2}" "$home/$1.venv.sh" 2>&1 </dev/null) ||
    refuse "$(($? == 2 ? 2 : 1))" "${said:-environment.install: the set-up failed without a word}"
  news=$(sed -n 's/^hpckit: //p' <<<"$said")
  # A build takes minutes. If the user has hung up meanwhile, this write fails and nothing is queued.
  [[ -z $news ]] || echo "$news" >&2 || exit
}
