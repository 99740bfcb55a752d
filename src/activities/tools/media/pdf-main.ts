/** The entry point of a PDF process. Its argument is the job, and the file comes on standard input. */
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { isMainThread, parentPort, Worker as Thread } from 'node:worker_threads';
import { OUTCOME_FD, type PdfJob, type PdfOutcome, type PdfPage } from './pdf-job.js';
import { addPolyfills } from './pdf-polyfills.js';

const WATCH_MS = 10;
const MAX_PAGES = 100;
const MAX_PAGE_CHARS = 1_000_000;

const jobJson = process.argv[2] ?? '';
const job = JSON.parse(jobJson) as PdfJob;

if (isMainThread) {
  await once(new Thread(new URL(import.meta.url), { argv: [jobJson] }), 'message');
  finish(await readPages().catch(toFault));
} else {
  watchLimits();
}

/**
 * The parser never yields, and a heap limit does not count its buffers, so a second thread watches the whole
 * process. That also ends a process whose worker has died.
 */
function watchLimits(): void {
  setInterval(() => {
    if (process.memoryUsage.rss() > job.limits.memoryBytes) finish({ fault: 'memory' });
    if (process.uptime() > job.limits.seconds) finish({ fault: 'time' });
  }, WATCH_MS);
  parentPort?.postMessage('watching');
}

function finish(outcome: PdfOutcome): void {
  try {
    writeFileSync(OUTCOME_FD, JSON.stringify(outcome));
  } finally {
    process.kill(process.pid, 'SIGKILL');
  }
}

async function readPages(): Promise<PdfOutcome> {
  addPolyfills();
  const { extractText, getDocumentProxy } = await import('unpdf');
  const document = await getDocumentProxy(await buffer(process.stdin), { verbosity: 0 });
  const total = document.numPages;
  const pages: PdfPage[] = [];
  let chars = 0;
  for (const [first, last] of job.ranges) {
    for (let number = first; number <= Math.min(last, total); number++) {
      const text = await extractText(document, { pages: [number] }).then(
        (page) => page.text.join('').slice(0, MAX_PAGE_CHARS),
        () => null,
      );
      pages.push({ number, text });
      chars += text?.length ?? 0;
      const isLate = process.uptime() > job.limits.seconds / 3;
      if (chars >= job.chars || pages.length >= MAX_PAGES || isLate) return { total, pages };
    }
  }
  return { total, pages };
}

/** Rethrows a failure to load the parser, so that it is not reported as a damaged file. */
function toFault(error: unknown): PdfOutcome {
  if (!(error instanceof Error)) return { fault: 'damaged' };
  if (/^(Cannot find|PDF.js could not)/.test(error.message)) throw error;
  return { fault: error.name === 'PasswordException' ? 'encrypted' : 'damaged' };
}
