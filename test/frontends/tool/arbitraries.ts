import fc from 'fast-check';
import { ACTIONS } from '../../../src/core/arguments/tool-arguments.js';
import { inputSchema } from '../../../src/frontends/tool/definition.js';

const anyJson = fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' });
const mostly = (...values: unknown[]) =>
  fc.oneof({ arbitrary: fc.constantFrom(...values), weight: 4 }, { arbitrary: anyJson, weight: 1 });

/** Any JSON value, and calls that are nearly right, which reach further. */
export const toolArguments = fc.oneof(
  { arbitrary: anyJson, weight: 1 },
  {
    weight: 5,
    arbitrary: fc
      .tuple(
        fc.record({
          action: mostly(...ACTIONS),
          target_agent_id: mostly('researcher'),
          task: mostly('Count.'),
        }),
        fc.dictionary(fc.constantFrom(...Object.keys(inputSchema().properties)), anyJson, { maxKeys: 4 }),
      )
      .map(([call, more]) => ({ ...call, ...more })),
  },
);
