import { chatFilter } from '../../client/scope-keys.js';
import { EXIT, interruption, whenAborted } from '../exit.js';
import { print } from '../output/terminal.js';
import { crashAct, SCOPE } from './crash-act.js';
import { injectionAct } from './injection-act.js';
import { say } from './narrator.js';
import { repositoryAct } from './repository-act.js';
import { onStage } from './stage.js';

export async function runDemo({ model, keep }: { model: string | undefined; keep: boolean }): Promise<void> {
  const interrupted = whenAborted(interruption());
  let isDone = false;
  // Exiting also stops the server and the workers, and removes the temporary folder.
  void interrupted.then(() => isDone || process.exit(EXIT.interrupted));

  print('durable-delegate', 'bold');
  say(
    model === undefined
      ? 'The model is scripted: it computes its answers from its tool results. For a real one, add --model.'
      : `The model is ${model}.`,
  );
  await onStage(model, async (stage) => {
    say(`The rest is real: a Temporal server at ${stage.address}, worker processes, files and a web page.`);
    await crashAct(stage);
    await injectionAct(stage);
    await repositoryAct(stage);
    isDone = true;

    print('\nTry it on a task of your own: `delegate init`, then `delegate run`.');
    if (!keep) {
      print('The server stops now. With --keep, the links above stay up.', 'dim');
      return;
    }
    print(`The Temporal UI stays up until Ctrl-C: ${stage.links.search(chatFilter(SCOPE))}`);
    await interrupted;
  });
}
