if ($?TESTCLUSTER_NOISY) echo "Loading your settings from .tcshrc"
