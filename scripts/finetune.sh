#!/usr/bin/env bash
# Fine-tune on a GPU machine:  scripts/finetune.sh WEIGHTS DATA RUN [--time 30m] [other options]
# WEIGHTS is an earlier run, a timm name, or a weights file.
set -euo pipefail
usage="usage: $0 WEIGHTS DATA RUN [options of imaging train]"
exec "$(dirname "$0")/train.sh" "${2:?$usage}" "${3:?$usage}" --weights "$1" "${@:4}"
