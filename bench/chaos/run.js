import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { serveChatCompletions } from '../support/chat-completions.js';
import { poll, range, withCleanUp } from '../support/flow.js';
import { audit } from './audit.js';
import { Cluster } from './cluster.js';
import { FailingStore } from './failing-store.js';
import { makeSchedule, rootsOf } from './schedule.js';
import { hostText, sharedPath } from './story.js';
import { World } from './world.js';

const WORKERS = 3;
const MOST_IN_FLIGHT = 32;
/** With no new delivery for this long, whatever is left counts as lost. */
const PATIENCE_SECONDS = 180;

/** Runs the delegations through the seed's faults, and gives the evidence for `check`. */
export function runChaos({ seed, delegations, onProgress = () => undefined }) {
  return withCleanUp(async (defer) => {
    const folder = await mkdtemp(join(tmpdir(), 'delegate-chaos-'));
    defer(() => rm(folder, { recursive: true, force: true }));
    const workspace = join(folder, 'workspace');
    await mkdir(join(workspace, 'orders'), { recursive: true });
    for (const order of rootsOf(delegations)) {
      await writeFile(join(workspace, sharedPath(order)), hostText(order));
    }

    const schedule = makeSchedule(seed, delegations);
    const cluster = new Cluster();
    const world = new World(schedule, cluster, new FailingStore(folder));
    const provider = await serveChatCompletions((request) => world.complete(request));
    defer(() => provider.close());
    defer(() => cluster.close());

    await cluster.addServer(join(folder, 'temporal.db'));
    const store = world.store.location;
    const methods = { report: (call) => world.report(call), untilReleased: () => world.released };
    const add = (role, settings) => cluster.add(role, { ...settings, store }, methods);
    await Promise.all(range(WORKERS).map(() => add('worker', { providerUrl: provider.url })));
    const inFlight = Math.min(Math.ceil(delegations * 0.75), MOST_IN_FLIGHT);
    await add('host', { workspace, seed, delegations, inFlight });

    const { log, faults } = world;
    await untilDone(log, delegations, onProgress);
    await world.untilCalm();
    if (!(await poll(() => cluster.server.isServing, PATIENCE_SECONDS))) {
      throw new Error('The Temporal server did not come back on its database.');
    }
    const reported = await audit({ address: cluster.address, store, folder }, log);
    return { delegations, deployAt: schedule.deployAt, log, faults, crashes: cluster.crashes, ...reported };
  });
}

/** A delegation is done when the host has seen both its start and its delivery through. */
async function untilDone(log, delegations, onProgress) {
  const seen = (kind) =>
    new Set(log.filter((call) => call.kind === kind && call.answered).map(({ order }) => order));
  const countDone = () => Math.min(seen('start').size, seen('delivery').size);
  for (let done = 0; done < delegations;) {
    if (!(await poll(() => countDone() > done, PATIENCE_SECONDS))) return;
    done = countDone();
    onProgress(done);
  }
}
