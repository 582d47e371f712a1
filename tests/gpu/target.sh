#!/usr/bin/env bash
# target.sh NAME MOST OURS COLUMN THEIRS COLUMN compares the times for 64 MiB in two tables, whose
# first column is the size. It fails if ours is more than MOST times theirs, or if either is missing.
set -euo pipefail

time_in() { awk -v column="$2" '$1 == 67108864 { print $column }' "$1"; }

awk -v name="$1" -v most="$2" -v ours="$(time_in "$3" "$4")" -v theirs="$(time_in "$5" "$6")" 'BEGIN {
	if (!(ours + 0 > 0 && theirs + 0 > 0)) {
		printf "%s: MISSED, because a time for 64 MiB is missing\n", name
		exit 1
	}
	met = ours / theirs <= most + 0
	printf "%s: %s; %s us against %s us is a ratio of %.3f, and the target is %s at most\n",
		name, met ? "met" : "MISSED", ours, theirs, ours / theirs, most
	exit !met
}'
