import type { ServerResponse } from 'node:http';
import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Output } from '../../core/public-data.js';

/** A worker agent wrote the file, so a browser must save it and never show or run it. */
export async function sendOutput(
  response: ServerResponse,
  { path, size_bytes, sha256, content }: Output & { content: AsyncGenerator<Buffer> },
): Promise<void> {
  const chunks = verifiedBeforeTheEnd(content);
  // Read the first chunk before sending the headers, so that an unreachable store or a missing file gives an error
  // status.
  const first = await chunks.next();
  try {
    response.writeHead(200, {
      'content-type': 'application/octet-stream',
      'content-length': size_bytes,
      'content-disposition': attachment(posix.basename(path)),
      etag: `"${sha256}"`,
    });
    if (!first.done) response.write(first.value);
    await pipeline(response.req.method === 'HEAD' ? [] : chunks, response);
  } finally {
    await chunks.return();
  }
}

/** RFC 6266: the exact name in `filename*`, and an ASCII one for clients that do not read that. */
export function attachment(name: string): string {
  const exact = Buffer.from(name)
    .toString('latin1')
    .replace(/[^\w.-]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex').toUpperCase()}`);
  return `attachment; filename="${name.replace(/[^\w .-]/g, '_')}"; filename*=UTF-8''${exact}`;
}

/** The hash is checked after the last chunk. Holding that chunk back keeps a damaged file from arriving whole. */
async function* verifiedBeforeTheEnd(content: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let held: Buffer | undefined;
  for await (const chunk of content) {
    if (held) yield held;
    held = chunk;
  }
  if (held) yield held;
}
