import { setTimeout as sleep } from 'node:timers/promises';
import { textOf } from '../support/chat-completions.js';
import { numberIn, reply, replyIn, resultOf } from './story.js';

/** Calls take a while, so that a kill finds others in flight besides the one that sprang it. */
const CALL_MS = { model: 150, lookup: 100, charge: 100, delivery: 100, start: 0 };

/**
 * All that lies outside Temporal: the provider, what the tools act on, and the host's inbox. It logs each
 * call as it arrives, and springs the scheduled faults while the call is held open.
 */
export class World {
  /** `{ serial, kind, n, pid, at, answered }`, and what each kind adds. */
  log = [];
  /** The kills that have happened, each with the kinds of the calls that it caught in flight. */
  kills = [];
  #inFlight = new Set();
  #due;
  #cluster;

  constructor(schedule, cluster) {
    this.#due = structuredClone(schedule);
    this.#cluster = cluster;
  }

  /** A tool's run, a start or a delivery. */
  async report(fields) {
    const call = this.#arrive(fields);
    await this.#hold(call);
    return resultOf(call);
  }

  async complete({ task, step, messages, headers }) {
    const texts = (role) => messages.filter((message) => message.role === role).map(textOf);
    const carried = texts('assistant').map(replyIn);
    const call = this.#arrive({ kind: 'model', n: numberIn(task), pid: +headers['x-pid'], step, carried });
    await this.#hold(call);

    const due = call.answered && take(this.#due.faults, ({ n, step }) => n === call.n && step === call.step);
    if (due) return Object.assign(call, { fault: due.fault });
    const answer = reply(call, texts('tool'));
    call.usage = answer.usage;
    return answer;
  }

  #arrive(fields) {
    const call = { serial: this.log.length, at: Date.now(), ...fields };
    this.log.push(call);
    return call;
  }

  async #hold(call) {
    this.#inFlight.add(call);
    await this.#springKill(call);
    await sleep(CALL_MS[call.kind]);
    this.#inFlight.delete(call);
    call.answered = this.#cluster.isRunning(call.pid);
  }

  async #springKill({ kind, n, pid }) {
    const victimOf = ({ victim }) => (victim === 'server' ? this.#cluster.serverPid : pid);
    const kill = take(
      this.#due.kills,
      (due) => due.during === kind && due.from <= n && this.#cluster.isServing(victimOf(due)),
    );
    if (!kill) return;
    const struck = [...this.#inFlight].filter((call) => kill.victim === 'server' || call.pid === pid);
    this.kills.push({ ...kill, at: Date.now(), struck: struck.map((call) => call.kind) });
    await this.#cluster.kill(victimOf(kill), kill.signal);
  }
}

function take(items, matches) {
  const index = items.findIndex(matches);
  return index < 0 ? undefined : items.splice(index, 1)[0];
}
