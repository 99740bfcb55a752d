// The `onResult` handler of one version's host. It needs a process of its own, since it loads Temporal's
// native runtime, of which a process can have only one.
import { joinParent } from '../../bench/support/child.js';
import { importFrom } from './versions.mjs';

const { settings, callParent } = joinParent();
const { connect } = await importFrom(settings.version, 'durable-delegate');
const delegates = await connect(settings.connectOptions);
await delegates.onResult(settings.name, (delivery) => callParent('deliver', delivery));
await callParent('ready');
