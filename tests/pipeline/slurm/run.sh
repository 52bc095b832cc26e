#!/bin/bash
# Runs a sweep and a sharded test on a real one-node SLURM, also when it refuses, holds and forgets jobs,
# and compares summary.csv with a local run. VENV names another environment than the checkout's.
# SLURM lives in namespaces of its own: it sees only a loopback network, and its configuration and its
# daemons end with this script. Debian's packages stay installed.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
bin=${VENV:-$here/../../../.venv}/bin
apart=(unshare --net --mount --uts --pid --fork --kill-child --mount-proc)

can_run() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && "${apart[@]}" true 2>/dev/null &&
        # A machine that belongs to a cluster is left alone.
        [ ! -e /etc/slurm/slurm.conf ]
}

install_slurm() {
    if ! (command -v slurmctld && command -v slurmd && command -v sbatch && command -v ip) >/dev/null; then
        apt-get update -qq
        # Any service that a package starts ends with this namespace.
        DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 unshare --pid --fork --mount-proc \
            apt-get install -qq --yes --no-install-recommends slurmctld slurmd slurm-client munge iproute2 >/dev/null
    fi
    # Kept out of .venv, where it would slow every start of Snakemake.
    "$bin/python" -m pip install --quiet --no-deps --target "$work/plugin" \
        snakemake-executor-plugin-slurm==2.8.0 snakemake-executor-plugin-slurm-jobstep==0.6.1
}

start_slurm() {
    hostname localhost
    ip link set lo up
    # Names resolve only where there is an address other than 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    mount -t tmpfs tmpfs /etc/slurm
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/munge /run/slurm/{state,spool}
    sed "s/@CPUS@/$(nproc)/" "$here/slurm.conf" >/etc/slurm/slurm.conf
    mungekey --create --keyfile /run/munge/key
    munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ] && return
        sleep 0.5
    done
    cat /run/slurm/*.log
    return 1
}

fail() {
    echo "$1"
    find "$work" \( -name snakemake.log -o -path "*/slurm_logs/*.log" \) -newer "$work/started" -exec tail -n 30 {} +
    exit 1
}

on_slurm() {
    touch started
    PYTHONPATH=$work/plugin${PYTHONPATH:+:$PYTHONPATH} timeout 300 "${run[@]}" --profile slurm "$@"
}

same_summary() {
    cmp local/study/summary.csv "$1/study/summary.csv" || fail "The summary in $1 differs."
    echo "$1: the same $(wc -l <local/study/summary.csv) lines of summary.csv as the local run."
}

an_ordinary_run_with_a_read_only_home() {
    mkdir home
    mount -t tmpfs -o ro tmpfs home
    HOME=$work/home XDG_CACHE_HOME='' on_slurm --results "on slurm" --cores 2 || fail "The run failed."
    for rule in estimate test shard; do
        grep -q "JobState=COMPLETED.*rule_$rule" <(scontrol --oneliner show jobs) ||
            fail "SLURM completed no job of rule $rule."
    done
    same_summary "on slurm"
}

a_refusal_is_quoted() {
    on_slurm --results refused --partition nowhere 2>said && fail "A partition that does not exist was accepted."
    grep -q "invalid partition specified: nowhere" said || fail "The refusal was reported as: $(cat said)"
    echo "refused: the reason is SLURM's own."
}

# The jobs ask for more time than `short` allows, one shard is refused, another never starts,
# and SLURM forgets the rest as soon as they end.
an_awkward_cluster() {
    echo MinJobAge=2 >>/etc/slurm/slurm.conf
    scontrol reconfigure
    mkdir wrapped
    cat >wrapped/sbatch <<END
#!/bin/bash
case "\$*" in
*shard-0*) set -- "\$@" --constraint=absent ;;
*shard-1*) set -- "\$@" --hold ;;
esac
exec $(command -v sbatch) "\$@"
END
    chmod +x wrapped/sbatch
    PATH=$work/wrapped:$PATH on_slurm --results awkward --cores 3 --partition short --jobs 3 || fail "The run failed."
    [ -z "$(squeue --noheader)" ] || fail "A job was left in the queue."
    same_summary awkward
}

compare_runs() {
    cd "$work"
    # The checkout's path may have a space, which Snakemake does not quote in that of Python.
    ln -s "$bin/.." venv
    export INFERENCE_CACHE=$work/cache
    run=("$work/venv/bin/python" -P -m inference run "$here/study.yaml" --no-report --quiet)
    "${run[@]}" --results local
    start_slurm
    an_ordinary_run_with_a_read_only_home
    a_refusal_is_quoted
    an_awkward_cluster
}

case ${1-} in
--can-run) can_run ;;
--inside) work=$2 && compare_runs ;;
*)
    can_run || { echo "This needs root, apt-get and namespaces, on a machine with no SLURM set up." && exit 1; }
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    install_slurm
    "${apart[@]}" "$0" --inside "$work"
    ;;
esac
