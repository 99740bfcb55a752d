import { setTimeout as sleep } from 'node:timers/promises';
import { textOf } from '../support/chat-completions.js';
import { poll, until } from '../support/flow.js';
import { rootsOf } from './schedule.js';
import { AGENTS, orderIn, releaseFor, reply, replyIn, resultOf, rootOf, STEPS, usageOf } from './story.js';

/** Calls take a while, so that a fault finds others in flight besides the one at which it began. */
const CALL_MS = { model: 150, lookup: 100, charge: 100, request: 100, delivery: 100, start: 0 };

/**
 * All that lies outside Temporal: the provider, what the tools act on, and the host's inbox. It logs each
 * call as it arrives, and begins the scheduled faults while a call is held open.
 */
export class World {
  /** `{ serial, kind, order, pid, at, answered }`, and what each kind adds. */
  log = [];
  /** The faults so far: `{ name, pid, stalls, from, until, struck }`. `struck` lists the calls in flight. */
  faults = [];
  /** Resolves when a worker with the new agent has started. */
  released = new Promise((resolve) => (this.announceRelease = resolve));
  #schedule;
  #due;
  #inFlight = new Set();
  #inflicted = [];

  constructor(schedule, cluster, store) {
    this.#schedule = schedule;
    this.#due = { faults: [...schedule.faults], providerFaults: [...schedule.providerFaults] };
    this.cluster = cluster;
    this.store = store;
  }

  /** A tool's run, a start, a request or a delivery. */
  async report(fields) {
    const call = this.#arrive(fields);
    await this.#hold(call);
    return resultOf(call);
  }

  async complete({ task, step, messages, headers, closed }) {
    const texts = (role) => messages.filter((message) => message.role === role).map(textOf);
    const [pid, provider] = [Number(headers['x-pid']), headers['x-provider']];
    const carried = texts('assistant').map(replyIn);
    const call = this.#arrive({ kind: 'model', order: orderIn(task), pid, provider, step, carried });
    let isOpen = true;
    void closed.then(() => (isOpen = false));
    await this.#hold(call);

    const isDue = (due) => due.order === call.order && due.step === step;
    const fault = call.answered && isOpen ? take(this.#due.providerFaults, isDue)?.fault : undefined;
    if (!fault || fault.metered) call.usage = usageOf(call);
    if (fault) {
      call.fault = fault.name;
      return { fault: fault.wire, usage: call.usage };
    }
    const agent = AGENTS.find((candidate) => candidate.provider === provider);
    return { ...reply(call, agent, texts('tool')), usage: call.usage };
  }

  /** The calls in flight on a host or a worker. Any other target has to do with them all. */
  inFlightOn(target) {
    return [...this.#inFlight].filter(({ pid }) => !target.proxy || pid === target.pid);
  }

  /** Resolves when the new agent has been asked for this share of its roots' answers, or is plainly stuck. */
  async untilNewAgentHasDone(share) {
    const { delegations, deployAt } = this.#schedule;
    const roots = rootsOf(delegations).filter((order) => releaseFor(order, deployAt) === 1);
    const answering = () => new Set(this.log.filter(({ step }) => step === STEPS).map(({ order }) => order));
    await poll(() => countIn(answering(), roots) >= share * roots.length, 180);
  }

  /** Resolves when every fault that has begun is over. */
  async untilCalm() {
    await Promise.all(this.#inflicted);
  }

  #arrive(fields) {
    const call = { serial: this.log.length, at: Date.now(), ...fields };
    this.log.push(call);
    return call;
  }

  async #hold(call) {
    this.#inFlight.add(call);
    const due = this.cluster.memberWith(call.pid)?.isServing && take(this.#due.faults, this.#isDueAt(call));
    if (due) await this.#begin(due.fault, call);
    await sleep(CALL_MS[call.kind]);
    this.#inFlight.delete(call);
    call.answered = this.cluster.memberWith(call.pid) !== undefined;
  }

  /** At the last roots any call will do, so that no fault is left out for want of a call of its own kind. */
  #isDueAt({ kind, order }) {
    const root = rootOf(order);
    const isLate = root >= this.#schedule.delegations - 2;
    return ({ fault, at, from }) => from <= root && (isLate ? fault.during.includes(kind) : at === kind);
  }

  /** Resolves when the call may go on. A fault that cannot be carried out is reported as a crash. */
  #begin({ name, stalls, holdsCall, target: findTarget, inflict }, call) {
    return new Promise((letGo) => {
      // Nothing is awaited between finding a target and striking it, so that no other fault takes it first.
      const strike = () => {
        const target = findTarget(call, this);
        if (!target) return undefined;
        const struck = this.inFlightOn(target).map(({ kind }) => kind);
        const fault = { name, stalls, pid: target.pid, struck };
        const over = inflict(target, this).then(() => (fault.until = Date.now()));
        // This is read after the signal is sent, so that it is never earlier than the start of a freeze.
        this.faults.push(Object.assign(fault, { from: Date.now() }));
        if (!holdsCall) letGo();
        return { over };
      };
      const inflicted = until('a target', strike)
        .then(({ over }) => over)
        .catch((error) => this.cluster.crashes.push(`The ${name} did not end. ${error.message}`));
      this.#inflicted.push(inflicted.finally(letGo));
    });
  }
}

const countIn = (set, items) => items.filter((item) => set.has(item)).length;

function take(items, matches) {
  const index = items.findIndex(matches);
  return index < 0 ? undefined : items.splice(index, 1)[0];
}
