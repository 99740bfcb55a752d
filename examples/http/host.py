"""A host in Python, with only the standard library.

It shares files with an agent, follows the events, asks you about each call that needs an approval,
takes the ending from a signed webhook, and downloads the outputs into ./outputs.

    python3 host.py 'Total the orders, and mail the total to Bob.' orders.csv
"""

import base64
import hashlib
import hmac
import http.client
import json
import os
import queue
import shutil
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

URL = os.environ.get("DELEGATE_URL", "http://127.0.0.1:8378")
SECRET = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
HEADERS = {"Authorization": f"Bearer {os.environ['DELEGATE_SERVE_TOKEN']}", "Delegate-Chat": "python-example"}


def send(path, body=None, headers={}):
    """Makes a request, and repeats it while the server is away or busy. Every request here is safe to repeat."""
    for attempt in range(10):
        try:
            return urlopen(Request(URL + path, body, HEADERS | headers), timeout=60)
        except HTTPError as error:
            if error.code not in (429, 502, 503, 504):
                sys.exit(f"{error.code}: {error.read().decode()}")
        except OSError:
            pass
        time.sleep(attempt)
    sys.exit(f"{URL} does not answer.")


def delegate(call, files):
    boundary = uuid.uuid4().hex
    parts = [('name="call"', json.dumps(call).encode())]
    parts += [(f"name=\"files\"; filename*=UTF-8''{quote(file.name)}", file.read_bytes()) for file in files]
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + content + b"\r\n"
        for names, content in parts
    )
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Idempotency-Key": str(uuid.uuid4())}
    return json.load(send("/v1/delegations", body + f"--{boundary}--".encode(), headers))


def follow(path):
    """Yields each event once, and resumes the stream if it breaks."""
    headers = {"Accept": "text/event-stream"}
    while True:
        try:
            with send(f"{path}/events", headers=headers) as stream:
                for line in stream:
                    if not (line.startswith(b"data:") and line.endswith(b"\n")):
                        continue
                    event = json.loads(line[5:])
                    if "cursor" in event:
                        headers["Last-Event-ID"] = event["cursor"]
                        yield event
                        if event["type"] == "subagent_result":
                            return
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(1)


def settle_requests(path):
    for request in json.load(send(path))["requests"]:
        # !a escapes what the model wrote, so that it cannot redraw the terminal.
        if request["kind"] == "question":
            verb, body = "answer", {"text": input(f"{request['question']!a} ")}
        else:
            agreed = input(f"Run {request['tool']} {request['args_json']!a}? [y/N] ") == "y"
            verb, body = "approve" if agreed else "deny", {}
        route = f"{path}/requests/{quote(request['request_id'], safe='')}/{verb}"
        send(route, json.dumps(body | {"by": "terminal"}).encode(), {"Content-Type": "application/json"})


def is_signed(headers, body):
    """Checks a post as Standard Webhooks specifies."""
    message_id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > 300:
        return False
    digest = hmac.digest(SECRET, f"{message_id}.{timestamp}.".encode() + body, hashlib.sha256)
    signatures = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(b"v1," + base64.b64encode(digest), each) for each in signatures)


endings = queue.Queue()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed = is_signed(self.headers, body)
        self.send_response(204 if signed else 401)
        self.end_headers()
        if signed and (post := json.loads(body))["type"] == "delegation.ended":
            endings.put(post["data"]["delegation"])

    def log_message(self, *_):
        pass


def main(task, *files):
    receiver = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("WEBHOOK_PORT", 8379))), Webhook)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()

    call = {"target_agent_id": "clerk", "task": task, "attended": True, "notify": "example"}
    delegation_id = delegate(call, [Path(file) for file in files])["delegation_id"]
    path = f"/v1/delegations/{delegation_id}"
    for event in follow(path):
        print(event["type"])
        if event["type"] == "subagent_request":
            settle_requests(path)

    while (delegation := endings.get())["delegation_id"] != delegation_id:
        pass
    print(f"The webhook says {delegation['status']}: {delegation['error'] or delegation['result']!a}")

    folder = Path("outputs").resolve()
    for output in delegation["outputs"]:
        file = (folder / output["path"]).resolve()
        if file.is_relative_to(folder):
            file.parent.mkdir(parents=True, exist_ok=True)
            with send(f"{path}/outputs/{quote(output['path'])}") as content, file.open("wb") as saved:
                shutil.copyfileobj(content, saved)
            print(f"Saved {output['path']!a}")


if __name__ == "__main__":
    main(*sys.argv[1:])
