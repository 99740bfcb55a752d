/** A host that shares one file, and reports its peak memory in bytes. */
import { connect } from 'durable-delegate';
import { joinParent } from '../support/child.js';
import { peakResidentBytes } from '../support/memory.js';
import { scopeOf } from './contenders.js';

const { settings, callParent } = joinParent({});
const { address, store, taskQueue, workspace, path } = settings;
const chat = (await connect({ address, store, taskQueue })).scope(scopeOf('chat'));
const { error } = await chat.delegate(
  { target_agent_id: 'any', task: 'Read.', share_in: [path] },
  { workspace },
);
if (error) throw new Error(error);
await callParent('ready', peakResidentBytes());
