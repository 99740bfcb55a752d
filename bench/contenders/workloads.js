/** A workload is one tool call in each step but the last. Its task tells the provider what to say. */
import { NOTE_PATHS, PAGE_PATH } from './settings.js';

export const ANSWER = 'Done.';

export const STANDARD = { steps: 3, tool: 'Read', paths: NOTE_PATHS };
export const WITH_EFFECTS = { steps: 3, tool: 'send' };
export const ONE_STEP = { steps: 1 };
/** The provider does not answer. */
export const HELD = { steps: 2, tool: 'send', hold: true };
/** Its one call needs an approval. */
export const GATED = { steps: 2, tool: 'send_approved' };
/** The provider takes ten seconds to write its first reply. */
export const WRITING = { steps: 2, tool: 'send', words: 200 };
/** Five replies of 500 chunks at 50 a second. Four results of 48,000 bytes take the transcript to 50,000 tokens. */
export const REALISTIC = { steps: 5, tool: 'fetch_page', pages: 12, chunks: 500 };
/** One reply at 50 chunks a second, which lasts longer than any measure. */
export const ENDLESS = { steps: 1, chunks: 50_000 };
/** The same, with each chunk sent 25 times over, so that a worker runs out of CPU before it runs out of slots. */
export const FLOODING = { ...ENDLESS, copies: 25 };
export const fetchingPages = (steps) => ({ steps, tool: 'fetch_page' });
export const readingPages = (steps) => ({ steps, tool: 'Read', paths: [PAGE_PATH] });

export const toTask = (workload) => `Follow this plan: <${JSON.stringify(workload)}>`;
export const fromTask = (task) => JSON.parse(/<(\{.*\})>/.exec(task)[1]);
