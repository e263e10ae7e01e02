# Returns once nobody has been connected to this container's sshd for five minutes.

last_use=$SECONDS
while ((SECONDS - last_use < 300)); do
  sleep 1
  (($(grep -ls '^sshd' /proc/[0-9]*/comm | wc -l) < 2)) || last_use=$SECONDS
done
