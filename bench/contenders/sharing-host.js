/** A host that shares one file, and reports its peak memory in bytes. */
import { readFileSync } from 'node:fs';
import { connect } from 'durable-delegate';
import { joinParent } from '../support/child.js';
import { scopeOf } from './contenders.js';

const { settings, callParent } = joinParent({});
const { address, store, taskQueue, workspace, path } = settings;
const chat = (await connect({ address, store, taskQueue })).scope(scopeOf('chat'));
const { error } = await chat.delegate(
  { target_agent_id: 'any', task: 'Read.', share_in: [path] },
  { workspace },
);
if (error) throw new Error(error);
// `resourceUsage().maxRSS` would be the parent's, which a process inherits across a fork.
const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'));
await callParent('ready', kibibytes * 1024);
