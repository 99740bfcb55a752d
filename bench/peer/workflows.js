import { temporalProvider } from '@temporalio/ai-sdk/workflow';
import { proxyActivities } from '@temporalio/workflow';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';
import { INSTRUCTIONS, TOOLS } from '../contenders/settings.js';

const activities = proxyActivities({ startToCloseTimeout: '10 minutes' });

const activityTool = (name, description, shape) => [
  name,
  tool({ description, inputSchema: z.object(shape), execute: (args) => activities[name](args) }),
];

export async function peer({ task }) {
  const { text } = await generateText({
    model: temporalProvider.languageModel('model'),
    instructions: INSTRUCTIONS,
    prompt: task,
    tools: Object.fromEntries([
      activityTool('Read', 'Reads a text file.', { file_path: z.string() }),
      ...Object.entries(TOOLS).map(([name, { description }]) =>
        activityTool(name, description, { text: z.string() }),
      ),
    ]),
    stopWhen: stepCountIs(500),
  });
  return text;
}
