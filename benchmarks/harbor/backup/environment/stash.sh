#!/bin/sh
# Backs up one table: sh stash.sh TABLE
set -eu
test -f "tables/$1.csv" || { echo "no such table: $1" >&2; exit 1; }
mkdir -p backups
gzip -c "tables/$1.csv" > "backups/$1.csv.gz"
echo "backed up $1"
