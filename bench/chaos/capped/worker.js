import { createWorker } from 'durable-delegate/worker';
import { joinParent } from '../../support/child.js';
import { LIMITS } from '../limits.js';
import { QUOTAS } from './story.js';

const { settings, callParent } = joinParent();
const worker = await createWorker(
  {
    providers: { scripted: { baseUrl: settings.providerUrl, headers: { 'x-pid': String(process.pid) } } },
    agents: [
      {
        name: 'clerk',
        description: 'Settles orders.',
        instructions: 'Settle the order.',
        model: 'scripted/model',
        tools: ['Glob'],
        delegates: ['clerk'],
      },
    ],
    quotas: () => Promise.resolve(QUOTAS),
    store: settings.store,
    // A call that is held open must end because of a cancel or a termination, and not because it is silent.
    limits: { ...LIMITS, streamSilenceSeconds: 120 },
  },
  { address: settings.address },
);
await callParent('ready');
await worker.run();
process.exit();
