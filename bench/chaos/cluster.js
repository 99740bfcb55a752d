import { setTimeout as sleep } from 'node:timers/promises';
import { startChild } from '../support/child.js';
import { startServer } from '../support/server.js';

/** The processes of a run. Like a supervisor, it starts each again whenever it ends. */
export class Cluster {
  address;
  serverPid;
  /** The last words of each process that ended without being killed. */
  crashes = [];
  #members = new Map();
  #supervisors = [];
  #closed = false;

  async addServer(dbFile) {
    await this.#supervise('server', async () => {
      const port = Number(this.address?.split(':')[1] ?? 0);
      const { address, pid, exited } = await startServer({ port, uiPort: false, dbFile });
      this.address = address;
      this.serverPid = pid;
      return { pid, exited, output: () => '' };
    });
  }

  /** `onReport` hears what the process reports, with its `pid`. */
  async add(name, settings, onReport) {
    await this.#supervise(name, () => {
      const methods = { report: (fields) => onReport({ ...fields, pid: child.pid }) };
      const child = startChild(new URL(`./${name}.js`, import.meta.url), settings, { methods });
      return child;
    });
  }

  isRunning(pid) {
    return this.#members.has(pid);
  }

  /** Running, and not yet told to stop. */
  isServing(pid) {
    return this.#members.get(pid)?.killed === false;
  }

  /** Resolves when the process has ended, and before it is back. */
  async kill(pid, signal) {
    const member = this.#members.get(pid);
    member.killed = true;
    try {
      process.kill(pid, signal);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
    await member.exited;
  }

  async close() {
    this.#closed = true;
    await Promise.all([...this.#members.keys()].map((pid) => this.kill(pid, 'SIGKILL')));
    await Promise.all(this.#supervisors);
  }

  /** A first start must succeed. A later one may fail, since the server may be away. */
  async #supervise(name, start) {
    const first = await this.#launch(name, start);
    const keepAlive = async () => {
      await first.exited;
      while (!this.#closed) {
        await this.#launch(name, start).then(
          (member) => member.exited,
          () => sleep(250),
        );
      }
    };
    this.#supervisors.push(keepAlive());
  }

  async #launch(name, start) {
    const { pid, ready, exited, output } = await start();
    const member = { killed: false, exited: exited.then(() => this.#members.delete(pid)) };
    this.#members.set(pid, member);
    if (this.#closed) void this.kill(pid, 'SIGKILL');
    await ready;
    void exited.then(() => member.killed || this.crashes.push(`The ${name} ended by itself. ${output()}`));
    return member;
  }
}
