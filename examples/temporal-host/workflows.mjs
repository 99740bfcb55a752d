import { proxyActivities } from '@temporalio/workflow';

const { startResearch, awaitResult } = proxyActivities({ startToCloseTimeout: '1 minute' });

/** Researches each question side by side. Workflow code does no I/O, so activities call the client. */
export async function briefing(questions) {
  return Promise.all(
    questions.map(async (question) => {
      const id = await startResearch(question);
      let answer = null;
      while (answer === null) answer = await awaitResult(id);
      return `${question} ${answer}`;
    }),
  );
}
