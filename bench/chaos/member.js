import { setTimeout as sleep } from 'node:timers/promises';

/** One place in the cluster. Like a supervisor, it starts its process again whenever that ends. */
export class Member {
  /** The proxy through which it reaches Temporal, and the release that it runs, if it has them. */
  proxy;
  release;
  #process;
  #start;
  #onCrash;
  #supervising;
  #isStalled = false;
  #isClosed = false;

  /** `start` gives `{ pid, ready, exited, output }`. `onCrash` gets the output of a process that ended unasked. */
  constructor(start, onCrash) {
    this.#start = start;
    this.#onCrash = onCrash;
  }

  /** Undefined between one process and the next. */
  get pid() {
    return this.#process?.pid;
  }

  /** It has started up, and has not been told to stop. */
  get isReady() {
    return this.#process?.isReady === true && !this.#process.isKilled;
  }

  /** It is ready, and is neither frozen nor cut off. */
  get isServing() {
    return this.isReady && !this.#isStalled;
  }

  /** The first start must succeed. A later one may fail, since the server may be away. */
  async open() {
    const first = await this.#launch();
    this.#supervising = (async () => {
      await first.exited;
      while (!this.#isClosed) {
        await this.#launch().then(
          ({ exited }) => exited,
          () => sleep(250),
        );
      }
    })();
  }

  /** Resolves when the process has ended, and before it is back. */
  async kill(signal) {
    if (!this.#process) return;
    this.#process.isKilled = true;
    this.#signal(signal);
    await this.#process.exited;
  }

  /** Returns the function that wakes it. */
  freeze() {
    this.#signal('SIGSTOP');
    return this.#stall(() => this.#signal('SIGCONT'));
  }

  /** Its connections are never answered again. Returns the function after which new ones work. */
  silence() {
    this.proxy.silence();
    return this.#stall(() => this.proxy.restore());
  }

  async close() {
    this.#isClosed = true;
    await this.kill('SIGKILL');
    await this.#supervising;
    this.proxy?.close();
  }

  #stall(recover) {
    this.#isStalled = true;
    return () => {
      recover();
      this.#isStalled = false;
    };
  }

  #signal(signal) {
    try {
      if (this.pid) process.kill(this.pid, signal);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }

  async #launch() {
    const { pid, ready, exited, output } = await this.#start(this);
    const launched = { pid, isReady: false, isKilled: false };
    launched.exited = exited.then(() => {
      if (this.#process === launched) this.#process = undefined;
      if (launched.isReady && !launched.isKilled) this.#onCrash(output());
    });
    this.#process = launched;
    if (this.#isClosed) void this.kill('SIGKILL');
    await ready;
    launched.isReady = true;
    return launched;
  }
}
