"""Completes two delegations through the client that openapi-python-client has generated."""

import io
import os

from delegate_client import AuthenticatedClient
from delegate_client.api.default import delegate, get, output, record
from delegate_client.models import DelegateFilesBody, StartRequest, Status
from delegate_client.types import File

client = AuthenticatedClient(os.environ["DELEGATE_URL"], os.environ["DELEGATE_KEY"], raise_on_unexpected_status=True)
call = StartRequest(target_agent_id="copier", task="Copy.", token_budget=100_000)
upload = DelegateFilesBody(call=call, files=[File(io.BytesIO(b"Shared text."), "in.txt")])

for body, expected in [(call, b"Nothing."), (upload, b"Shared text.")]:
    started = delegate.sync(client=client, body=body, delegate_chat="generated")
    ended = get.sync(started.delegation_id, client=client, wait=60)
    assert ended.status == Status.COMPLETED, ended
    assert record.sync(ended.delegation_id, client=client).succeeded
    copy = output.sync(ended.delegation_id, ended.outputs[0].path, client=client).payload.read()
    assert expected in copy, copy
