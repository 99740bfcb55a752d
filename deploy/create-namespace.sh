#!/bin/sh
# Creates the namespace unless it exists, and ends once it can be used. A worker adds the search attributes.
set -eu

for _ in $(seq 60); do
  temporal workflow list --namespace "$NAMESPACE" --limit 1 >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace "$NAMESPACE" --retention 2160h || true # 90 days
  sleep 2
done
echo 'The namespace is still not usable.' >&2
exit 1
