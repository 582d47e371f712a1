#!/bin/sh
# Downloads a GPT-2 from the Hugging Face hub, or from the mirror that HF_ENDPOINT names. Files that
# are already in the folder are kept.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ]; then
	echo "Usage: $0 FOLDER [MODEL]    (the default model is distilbert/distilgpt2)" >&2
	exit 2
fi
folder=$1
model=${2:-distilbert/distilgpt2}

for file in config.json vocab.json merges.txt model.safetensors; do
	[ ! -e "$folder/$file" ] || continue
	echo "Fetching $file of $model" >&2
	curl --fail --location --no-progress-meter --retry 3 --create-dirs \
		--output "$folder/$file.part" \
		"${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/main/$file"
	mv -- "$folder/$file.part" "$folder/$file"
done
