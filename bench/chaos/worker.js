import { createWorker } from 'durable-delegate/worker';
import { joinParent } from '../support/child.js';

const { settings, callParent } = joinParent();

/** A tool's effect is its entry in the parent's log, which no kill can reach. */
const tool = (kind, declaration) => ({
  description: `Runs the ${kind} of an order.`,
  inputSchema: { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] },
  taints: false,
  requiresApproval: false,
  ...declaration,
  execute: ({ n }, { idempotencyKey }) => callParent('report', { kind, n, key: idempotencyKey }),
});

const worker = await createWorker(
  {
    providers: { scripted: { baseUrl: settings.providerUrl, headers: { 'x-pid': String(process.pid) } } },
    defaultModel: 'scripted/model',
    agents: [
      {
        name: 'clerk',
        description: 'Settles orders.',
        instructions: 'Settle the order.',
        tools: ['Read', 'Write', 'lookup', 'charge'],
        shareIn: { allow: ['orders/**'] },
      },
    ],
    tools: {
      lookup: tool('lookup', { capabilities: ['fixed-connector-read'], idempotent: true }),
      charge: tool('charge', { capabilities: ['mutate-external'], idempotent: false }),
    },
    store: settings.store,
    // Shorter than the defaults, so that a run spends its time on faults and not on waiting them out.
    limits: {
      heartbeatTimeoutSeconds: 5,
      streamSilenceSeconds: 3,
      shutdownGraceSeconds: 1,
      retryInitialSeconds: 0.2,
      retryMaxSeconds: 2,
    },
  },
  { address: settings.address },
);
await callParent('ready');
await worker.run();
process.exit();
