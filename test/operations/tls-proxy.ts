import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer, type Http2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { folderWith } from '../support/folders.js';

const UNAUTHENTICATED = '16';

/** A throwaway authority, and one certificate of its own for `localhost` that serves both ends. */
export function makeCertificates() {
  const cwd = folderWith({ 'empty.cnf': '[req]\ndistinguished_name = name\n[name]\n' });
  const make = (name: string, more: string) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
    const command = `req -x509 -config empty.cnf -days 1 -subj /CN=${name} ${key} -out ${name}.pem ${more}`;
    execFileSync('openssl', command.split(' '), { cwd, stdio: 'pipe' });
  };
  make('ca', '-addext basicConstraints=critical,CA:TRUE');
  make('localhost', '-addext subjectAltName=DNS:localhost -CA ca.pem -CAkey ca.key');
  return { ca: join(cwd, 'ca.pem'), cert: join(cwd, 'localhost.pem'), key: join(cwd, 'localhost.key') };
}

/** Stands before a Temporal server as Temporal Cloud does: it wants the API key, or with none a client certificate. */
export async function startTlsProxy(
  target: string,
  files: ReturnType<typeof makeCertificates>,
  apiKey?: string,
) {
  const upstream = connect(`http://${target}`);
  const sessions: Http2Session[] = [upstream];
  const proxy = createSecureServer({
    ...Object.fromEntries(Object.entries(files).map(([name, path]) => [name, readFileSync(path)])),
    requestCert: apiKey === undefined,
  });
  proxy.on('session', (session) => sessions.push(session));
  proxy.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    if (apiKey !== undefined && headers.authorization !== `Bearer ${apiKey}`) {
      stream.respond(
        { 'content-type': 'application/grpc', 'grpc-status': UNAUTHENTICATED },
        { endStream: true },
      );
      return;
    }
    const forwarded = upstream.request({ ...headers, ':scheme': 'http' });
    let trailers = {};
    forwarded.on('error', () => stream.destroy());
    forwarded.on('trailers', (received) => (trailers = received));
    forwarded.on('response', (response) => {
      if (stream.closed || stream.destroyed) return;
      // An error comes as headers alone.
      if ('grpc-status' in response) return stream.respond(response, { endStream: true });
      stream.respond(response, { waitForTrailers: true });
      forwarded.pipe(stream);
    });
    stream.on('wantTrailers', () => stream.sendTrailers(trailers));
    stream.on('close', () => forwarded.destroy());
    stream.pipe(forwarded);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    proxy.close();
    for (const session of sessions) session.destroy();
  });
  return `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}
