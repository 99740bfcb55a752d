import { createWorker } from 'durable-delegate/worker';
import { joinParent } from '../../bench/support/child.js';

const { settings, callParent } = joinParent();
await createWorker(settings.config, settings.connectOptions);
await callParent('ready');
