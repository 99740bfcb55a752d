#!/bin/sh
# The HTTP API with curl alone. Run it in this folder, with DELEGATE_SERVE_TOKEN set.
set -eu

api() {
  route=$1
  shift
  # The key goes in on standard input, because other users can see a command's arguments.
  echo "Authorization: Bearer $DELEGATE_SERVE_TOKEN" |
    curl --silent --show-error --fail-with-body --header @- --header 'Delegate-Chat: curl-example' \
      "$@" "${DELEGATE_URL:-http://127.0.0.1:8378}/v1$route"
}

# Prints the first value of a text field. In a script of your own, use jq.
field() {
  grep -o "\"$1\":\"[^\"]*\"" | head -n 1 | cut -d '"' -f 4
}

echo '1. Start a delegation with a file. With the same Idempotency-Key, a retry would start nothing new.'
call='{"target_agent_id": "clerk", "attended": true,
       "task": "Total orders.csv into total.txt, and mail the total to Bob."}'
id=$(api /delegations --header "Idempotency-Key: $(date +%s)-$$" \
  --form-string "call=$call" --form files=@orders.csv | field delegation_id)
echo "${id:?The delegation was not started.}"

echo '2. Wait. The answer comes when the delegation ends, or when it needs an approval.'
request=$(api "/delegations/$id?wait=600" | field request_id)

echo '3. Approve that one call. A real host would first show a person its args_json.'
api "/delegations/$id/requests/${request:?The agent asked for no approval.}/approve" \
  --header 'Content-Type: application/json' --data '{"by": "the walk-through"}' | field status

echo '4. Follow the events to the end. Last-Event-ID would resume a stream that broke.'
api "/delegations/$id/events" --no-buffer --header 'Accept: text/event-stream' | grep '^event:'

echo '5. Read the result, and download the output.'
api "/delegations/$id" | field result
api "/delegations/$id/outputs/total.txt"
