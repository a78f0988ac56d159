# shellcheck shell=bash
# For checks that run a scheduler's daemons, and train Tally under them.

dir=${CHECK_DIR:?run this through scripts/extended-checks}
# shellcheck disable=SC2034
tally=$PWD/scripts/checks/common.d/Tally.java
# Text that a shell, a manifest or Kubernetes might take for something else.
# shellcheck disable=SC2016
note='$(PACELINE_ROLE) $$ "a": [b] #c `d` *'
daemons=()

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

# needs MESSAGE COMMAND... ends the check as not run, unless it is root and has the commands.
needs() {
  local command
  for command in ip unshare "${@:2}"; do
    if ((EUID != 0)) || ! command -v "$command" >/dev/null; then
      echo "This check needs Linux, root, ip, unshare and $1." >&2
      exit 77
    fi
  done
}

# Starts the check again in namespaces of its own: a network with only a loopback interface, and
# processes that the kernel ends with it.
isolate() {
  if (($$ != 1)); then
    ./paceline --version # Any build happens here, where there is a network.
    exec unshare --net --pid --mount-proc --fork --kill-child "$0"
  fi
  ip link set lo up
  ip address add 10.78.0.1/32 dev lo
  unset TF_CONFIG "${!PACELINE_@}"
  mkdir "$dir/bin"
  ln -s "$PWD/paceline" "$dir/bin/paceline"
  export PATH=$dir/bin:$PATH PACELINE_HOME=$dir/home
  : >"$dir/hosts"
  trap stop_daemons EXIT
  trap 'exit 130' INT TERM
}

# daemon NAME COMMAND...
daemon() {
  "${@:2}" >"$dir/$1.log" 2>&1 &
  daemons+=($!)
}

stop_daemons() {
  for pid in "${daemons[@]}"; do kill -KILL "$pid" 2>/dev/null || true; done
  wait 2>/dev/null || true
}

# await WHAT COMMAND... waits until the command succeeds.
await() {
  local deadline=$((SECONDS + 300))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 0.5
  done
}

# logged COUNT PATTERN FILE... succeeds if the files have that many matching lines.
logged() { (($(cat "${@:3}" 2>/dev/null | grep -cE -- "$2") >= $1)); }

# expect_exact FILE... checks the logs of a job that was stopped, resumed and finished.
expect_exact() {
  logged 1 'resumed at step [1-9]' "$@" || fail "the job did not resume from its checkpoint"
  logged 1 '3072 steps, 49152 examples$' "$@" || fail "the job did not take 3072 steps"
  logged 1 'visits from 3.0 to 3.0$' "$@" || fail "an example was lost or doubled"
  grep -qF -- "note: $note" "$@" || fail "the program's argument was changed on its way"
  echo "  $(grep -ho 'resumed at step.*' "$@" | tail -n 1), and the weights hold each example exactly 3 times"
}
