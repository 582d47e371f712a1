#!/usr/bin/env bash
# Checks that includes point one way. Takes C files by their paths from the root of the tree.
set -euo pipefail

# What each folder may include, besides the public headers and those of the system.
declare -A allowed=(
	[include]=""
	[runtime]="runtime"
	[net]="net runtime"
	[coll]="coll net runtime"
	[gpu]="gpu coll net runtime"
	[diag]="diag gpu coll net runtime"
	[world]="world diag gpu coll net runtime"
	[workers]="workers runtime"
	[plugins]="net runtime"
	[tools]="tools"
	[bench]="bench tools"
	[bindings]="bindings"
	[examples]=""
	[tests]="tests bench tools workers world diag gpu coll net runtime"
)

status=0
complain() {
	echo "$*" >&2
	status=1
}

for file; do
	folder=${file%%/*}
	if [[ ! -v allowed[$folder] ]]; then
		complain "$file: $folder/ has no place in the table in $0"
		continue
	fi
	while IFS=: read -r line header; do
		target=${header%%/*}
		if [[ $header == *..* ]]; then
			complain "$file:$line: name $header by its path from the root"
		elif [[ -f $header && " ${allowed[$folder]} " != *" $target "* ]]; then
			complain "$file:$line: $folder/ may not include $header"
		fi
	done < <(grep -nE '^\s*#\s*include\s*["<]' "$file" | sed -E 's/:[^"<]*["<]([^">]*).*/:\1/')
done
exit "$status"
