# This machine's GPUs, and who has them.
#
# A job's claim is a process with `hpckit-claim=JOB:UUID,...` in its command line. So every user sees it,
# and it needs no lock and no cleaning: it ends with the job, or with a reboot.

ask_driver() {
  local limit=()
  ! type -P timeout >/dev/null || limit=(timeout -s KILL 30) # A broken card can hang it.
  "${limit[@]}" nvidia-smi "$1" --format=csv,noheader,nounits 2>&1 </dev/null
}

# Lines of "UUID JOB".
claims() {
  local all
  all=$(ps -A -ww -o args=) || return
  awk '$NF ~ /^hpckit-claim=.*:/ {
    split(substr($NF, 14), part, ":")
    for (n = split(part[2], card, ","); n; n--) print card[n], part[1]
  }' <<<"$all"
}

# Lines of "INDEX|UUID|STATE|USED_MIB|TOTAL_MIB|MODEL". On failure it says why, and its status is
# 1 without nvidia-smi, 2 if the driver fails, and 3 if ps does.
list_cards() {
  local fields=index,uuid,name,memory.used,memory.total,utilization.gpu,display_active,compute_mode cards used taken
  type -P nvidia-smi >/dev/null || { echo "it has no nvidia-smi" && return 1; }
  # Drivers before 450 know no MIG.
  cards=$(ask_driver "--query-gpu=$fields,mig.mode.current") || cards=$(ask_driver "--query-gpu=$fields") || {
    echo "nvidia-smi says: $(grep -m 1 . <<<"${cards:-nothing}")"
    return 2
  }
  used=$(ask_driver --query-compute-apps=gpu_uuid)
  taken=$(claims) || { echo "ps failed" && return 3; }
  # A field that the driver can't tell, such as [N/A], counts as 0. A desktop may use a part of its card.
  used=$used taken=$taken awk -F ', *' '
    BEGIN {
      limited = "CUDA_VISIBLE_DEVICES" in ENVIRON # First, since reading it would create it.
      for (n = split(ENVIRON["taken"], word, /[ \n]/); n > 1; n -= 2) job[word[n - 1]] = word[n]
      for (n = split(ENVIRON["CUDA_VISIBLE_DEVICES"], word, ","); n; n--) allowed[word[n]] = 1
    }
    $1 ~ /^[0-9]+$/ && $2 ~ /^GPU-/ {
      state = "idle"
      if ($7 == "Enabled" ? $4 + 0 > $5 / 4 : $4 + 0 > 1000 || $6 + 0 > 10) state = "busy"
      if (index(ENVIRON["used"], $2)) state = "busy"
      if ($2 in job) state = "claimed " job[$2]
      if ($8 == "Prohibited") state = "off: compute mode Prohibited"
      if ($9 == "Enabled") state = "off: split by MIG"
      if (limited && !($1 in allowed || $2 in allowed)) state = "off: not in CUDA_VISIBLE_DEVICES"
      print $1 "|" $2 "|" state "|" $4 "|" $5 "|" $3
    }' <<<"$cards"
}

# usable_cards MODEL: those of the listed cards that a job could get. Each word of MODEL has to be whole
# words of the card's name, so a10 is no A100, and 2080ti is an RTX 2080 Ti.
usable_cards() {
  model=$1 awk -F '|' '
    BEGIN { count = split(tolower(ENVIRON["model"]), word, /[^a-z0-9]+/) }
    NF == 6 && $3 !~ /^off/ {
      name = " " tolower($6) " "
      gsub(/[^a-z0-9]+/, " ", name)
      for (n = 1; n <= count; n++) {
        pattern = word[n]
        gsub(/./, " ?&", pattern)
        if (word[n] != "" && name !~ (" " substr(pattern, 3) " ")) next
      }
      print
    }'
}
