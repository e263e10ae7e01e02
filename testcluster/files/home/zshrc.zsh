# Without this file an interactive zsh opens its set-up wizard.
