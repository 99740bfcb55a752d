import { existsSync } from 'node:fs';
import { chmod, readlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { DelegateError } from '../../core/errors.js';
import { shellWord } from '../../core/text/shell-quote.js';
import { type FindOptions, findProgram, onPath, type Program } from '../../programs/find-program.js';
import { run } from '../../programs/install-program.js';
import { localSandbox } from '../local/local-sandbox.js';
import type { LocalCommand } from '../local/local-session.js';
import type { SessionFolder, User } from '../local/session-folder.js';
import { type Sandbox, WORKSPACE } from '../sandbox.js';
import type { SandboxSettings } from '../settings.js';
import { launch } from './launch.js';
import { seccompFilter } from './seccomp.js';
import { bindWithout, systemView } from './view.js';

export const BWRAP: Program = {
  title: 'bubblewrap',
  command: 'bwrap',
  variable: 'BWRAP_PATH',
  folder: 'bubblewrap',
  condaPackage: 'bubblewrap',
  howToInstall: 'for example with `apt-get install bubblewrap`',
};

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const NAMESPACES = ['user', 'pid', 'net', 'ipc', 'uts'];
/** The kernel does not limit root's processes, and root owns the system's files. */
const NOBODY: User = { uid: 65534, gid: 65534 };
const OR_JUST_BASH = "Or use `sandbox: { kind: 'just-bash' }`, which runs anywhere but has no node or git.";

/** Runs each command in new Linux namespaces, where it sees the system's programs and its session's folder. */
export async function bubblewrap(settings: SandboxSettings, find: FindOptions): Promise<Sandbox> {
  const filter = process.platform === 'linux' ? seccompFilter() : undefined;
  if (!filter) {
    throw new DelegateError(
      'not_configured',
      `The bubblewrap sandbox needs Linux on x64 or arm64. Run the worker there. ${OR_JUST_BASH}`,
    );
  }
  const bwrap = await findProgram(BWRAP, find);
  const user = process.getuid?.() === 0 ? NOBODY : undefined;

  async function runner(command: LocalCommand): ReturnType<typeof launch> {
    const { folder, mounts } = command;
    const outputPipe = await prepare(folder, user);
    // The view is rebuilt for each command, because a store or a `.env` may have appeared since the last.
    const view = systemView(settings.hidden);
    const args = [
      ...NAMESPACES.map((name) => `--unshare-${name}`),
      ...['--unshare-cgroup-try', '--hostname', 'sandbox', '--cap-drop', 'ALL'],
      ...(user ? ['--cap-add', 'CAP_SETUID', '--cap-add', 'CAP_SETGID'] : []),
      ...view.args,
      ...Object.keys(etcFiles(user)).flatMap((name) => ['--ro-bind', join(folder.top, name), `/etc/${name}`]),
      ...['--proc', '/proc', '--dev', '/dev', '--bind', folder.tmp, '/tmp', '--bind', folder.tmp, '/dev/shm'],
      ...['--bind', folder.workspace, WORKSPACE],
      ...mounts.flatMap(([place, source]) => bindWithout(settings.hidden, source, `${WORKSPACE}/${place}`)),
      ...['--remount-ro', '/dev', '--remount-ro', '/'],
    ];

    const env = {
      PATH: `${dirname(view.node)}:${PATH}`,
      HOME: '/tmp',
      LANG: 'C.UTF-8',
      TERM: 'dumb',
      ...settings.env,
    };
    const program = [
      ...(user
        ? [
            systemProgram('setpriv'),
            `--reuid=${user.uid}`,
            `--regid=${user.gid}`,
            '--clear-groups',
            '--inh-caps=-all',
          ]
        : []),
      // The variables are set only now, so that none of them can affect a process that is still root.
      ...[
        systemProgram('env'),
        '-i',
        '-C',
        WORKSPACE,
        ...Object.entries(env).map(([name, value]) => `${name}=${value}`),
      ],
      ...['/bin/bash', '-c', command.command, 'bash'],
    ];
    return launch({ bwrap, args, filter: filter as Buffer, program, outputPipe, user, settings }, command);
  }

  return localSandbox(settings, {
    description: "It has the system's programs and node.",
    runner,
    user,
    probe: await probeCommand(settings),
    explain: (problem) =>
      new DelegateError(
        'not_configured',
        [`The bubblewrap sandbox cannot run: ${problem}.`, ...adviceFor(problem, bwrap), OR_JUST_BASH].join(
          '\n',
        ),
      ),
  });
}

function systemProgram(name: string): string {
  const found = onPath(name, { PATH });
  if (!found) throw new Error(`${name} is not installed`);
  return found;
}

function etcFiles(user: User | undefined): Record<string, string> {
  const { uid = process.getuid?.() ?? 0, gid = process.getgid?.() ?? 0 } = user ?? {};
  return {
    passwd: `agent:x:${uid}:${gid}:agent:/tmp:/bin/bash\n`,
    group: `agent:x:${gid}:\n`,
    hosts: '127.0.0.1 localhost sandbox\n::1 localhost\n',
  };
}

/** Makes what a session needs beside its workspace, and returns the path of its output pipe. */
async function prepare({ top }: SessionFolder, user: User | undefined): Promise<string> {
  const pipe = join(top, 'output');
  if (!existsSync(pipe)) {
    for (const [name, content] of Object.entries(etcFiles(user))) {
      await writeFile(join(top, name), content);
      await chmod(join(top, name), 0o644);
    }
    await run(systemProgram('mkfifo'), [pipe], {});
  }
  // The last command may have changed its mode. No other user can reach the folder that it is in.
  await chmod(pipe, 0o666);
  return pipe;
}

/** A script that checks, inside the sandbox, that it is isolated and that Node and the mounts are usable. */
async function probeCommand({ mounts, hidden }: SandboxSettings): Promise<string> {
  const checks: [test: string, problem: string][] = [
    ['[[ $UID != 0 && $(</proc/self/status) =~ CapEff:.0{16} ]]', 'a command keeps privileges'],
    [
      `[[ -x ${shellWord(systemView(hidden).node)} ]]`,
      `commands may not run ${process.execPath}. Make it executable by all`,
    ],
    ['[[ $(</proc/self/status) =~ Seccomp:.2 ]]', 'system calls are not filtered'],
    [
      'echo : >/tmp/probe && /bin/chmod +x /tmp/probe && /tmp/probe',
      'programs cannot run from the folder that TMPDIR names',
    ],
  ];
  for (const name of NAMESPACES) {
    const ours = shellWord(await readlink(`/proc/self/ns/${name}`));
    checks.push([
      `[[ $(/bin/readlink /proc/self/ns/${name}) != ${ours} ]]`,
      `a command shares the worker's ${name} namespace`,
    ]);
  }
  for (const [place, source] of Object.entries(mounts)) {
    const folder = shellWord(`${WORKSPACE}/${place}`);
    checks.push([
      `[[ -r ${folder} && -x ${folder} ]]`,
      `commands may not read the mount ${source}. Make it readable by all`,
    ]);
  }
  return checks.map(([test, problem]) => `${test} || { echo ${shellWord(problem)}; exit 1; }`).join('\n');
}

function adviceFor(problem: string, bwrap: string): string[] {
  if (/unknown option/i.test(problem)) {
    return ['Install bubblewrap 0.5 or later, and set BWRAP_PATH if it is not the first on the PATH.'];
  }
  if (/ulimit|limit on/.test(problem)) {
    return [
      "Set the sandbox's limits high enough for a shell, and no higher than the worker's own (`ulimit -Ha`).",
    ];
  }
  if (!/bwrap|_map|chown/.test(problem)) return [];
  return [
    'It needs to create user namespaces, which this machine may restrict:',
    '- In Docker, pass `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. With Compose, add `-f deploy/compose.sandbox.yml`.',
    `- On Ubuntu 24.04 or later, give ${bwrap} an AppArmor profile that allows \`userns\`, as docs/sandbox.md shows.`,
    '- Elsewhere, check that the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone are not 0.',
  ];
}
