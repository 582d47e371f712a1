#!/bin/busybox sh
# shellcheck shell=dash disable=SC2016
# The first process of the guest that numa.sh starts. CPUs 0 to 7 are node 0, and each four CPUs
# share a cache.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ip link set lo up
outcome=passed
printf '\nbegin\n'

# expect WHAT WANTED FOUND
expect() {
	echo "$1: $3"
	[ "$2" = "$3" ] || { echo "  but it should be: $2" && outcome=FAILED; }
}

cpus_of() {
	tutti run -n "$1" sh -c 'echo "$RANK $(grep Cpus_allowed_list /proc/self/status | cut -f 2)"' |
		sort -n | cut -d ' ' -f 2 | xargs
}

expect "CPUs of 3 ranks" "0-3 4-7 8-15" "$(cpus_of 3)"
expect "CPUs of 6 ranks" "0-1 2-3 4-7 8-9 10-11 12-15" "$(cpus_of 6)"

# Rank 0 has a link to each of its children, and to its neighbours 1, 2, 4, 8, 12, 14 and 15.
TUTTI_LOG=info tutti bench -n 16 -s 8 -i 1 2>/tmp/log >/dev/null
expect "links of rank 0" "1 2 3 4 8 12 14 15" \
	"$(sed -n 's/.*rank 0 has a link to rank \([0-9]*\).*/\1/p' /tmp/log | sort -n | xargs)"

# A rank maps only its own segment for writing. This lists the nodes that hold its pages.
tutti bench -n 16 -s 100K -m idle -t 20s -i 1 >/dev/null &
until [ "$(grep -l 'rw-s.*memfd' /proc/[0-9]*/maps 2>/dev/null | wc -l)" = 16 ]; do sleep 1; done
sleep 15
for pid in $(pidof tutti); do
	start=$(awk -F - '/rw-s.*memfd/ { print $1; exit }' "/proc/$pid/maps")
	cpu=$(grep Cpus_allowed_list "/proc/$pid/status" | cut -f 2)
	[ -z "$start" ] ||
		echo "$cpu" "$(grep "^$start" "/proc/$pid/numa_maps" | grep -o 'prefer:[0-9]\| N[0-9]' | tr -d '\n ')"
done >/tmp/nodes
expect "segments on their writers' nodes" "8 prefer:0N0 8 prefer:1N1" \
	"$(sort -n /tmp/nodes | cut -d ' ' -f 2 | uniq -c | xargs)"
wait

for ranks in 16 11; do
	tutti bench -n "$ranks" -c allreduce,reduce,broadcast,reduce_scatter,barrier -r 5 \
		-s 2000,40K,600K -i 1 >/dev/null
	expect "status of $ranks ranks' collectives" 0 $?
done
echo "$outcome"
reboot -f
