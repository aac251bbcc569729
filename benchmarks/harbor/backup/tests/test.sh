#!/bin/sh
if [ "$(gzip -dc /app/backups/customers.csv.gz)" = "$(printf 'id,town\n1,Leeds\n2,York')" ]; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
