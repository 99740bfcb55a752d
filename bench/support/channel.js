/**
 * Calls between a process and its child, over Node's IPC channel. Each end serves its `methods`, and
 * gets back a function that calls the other end's. A call to an end that has gone rejects.
 */
export function openChannel(endpoint, methods = {}) {
  const pending = new Map();
  let serial = 0;

  async function serve({ id, method, args }) {
    const reply = await Promise.resolve()
      .then(() => methods[method](...args))
      .then(
        (value) => ({ id, value }),
        (error) => ({ id, error: String(error?.stack ?? error) }),
      );
    endpoint.send(reply, () => undefined);
  }

  function settle({ id, value, error }) {
    const call = pending.get(id);
    pending.delete(id);
    if (error === undefined) call?.resolve(value);
    else call?.reject(new Error(error));
  }

  endpoint.on('message', (message) => (message.method ? serve(message) : settle(message)));
  endpoint.on('disconnect', () => {
    for (const id of pending.keys()) settle({ id, error: 'The other process has gone.' });
  });

  return (method, ...args) =>
    new Promise((resolve, reject) => {
      const id = ++serial;
      pending.set(id, { resolve, reject });
      endpoint.send({ id, method, args }, (error) => error && settle({ id, error: error.message }));
    });
}
