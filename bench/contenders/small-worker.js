/** Our worker with the one tool `WebFetch`, for the scenes that overload a small heap. */
import { createWorker } from 'durable-delegate/worker';
import { peakResidentBytes } from '../support/memory.js';
import { INSTRUCTIONS } from './settings.js';
import { runWorkerProcess } from './worker-process.js';

function start({ address, taskQueue, store, providerUrl: baseUrl, siteHost }) {
  const config = {
    providers: { scripted: { baseUrl } },
    defaultModel: 'scripted/model',
    agents: [{ name: 'fetcher', description: 'Fetches.', instructions: INSTRUCTIONS, tools: ['WebFetch'] }],
    webFetch: { allowHosts: [siteHost] },
    store,
  };
  return createWorker(config, { address, taskQueue });
}

await runWorkerProcess(start, { peakResidentBytes });
