/** Gives `use` at least the first `bytes` of a stream, and the whole stream, which is closed when `use` ends. */
export async function withStart<Result>(
  chunks: AsyncGenerator<Buffer>,
  bytes: number,
  use: (start: Buffer, whole: AsyncIterable<Buffer>) => Promise<Result>,
): Promise<Result> {
  let start = Buffer.alloc(0);
  async function* whole(): AsyncGenerator<Buffer> {
    yield start;
    yield* chunks;
  }
  try {
    while (start.length < bytes) {
      const next = await chunks.next();
      if (next.done) break;
      start = Buffer.concat([start, next.value]);
    }
    return await use(start, whole());
  } finally {
    // This is not awaited, because a stalled read would block this call and delay a cancel.
    chunks.return(undefined).catch(() => undefined);
  }
}
