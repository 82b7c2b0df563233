import yargs, { type Argv } from 'yargs'
import { Refusal } from '../errors.js'
import { version } from '../formats/version.js'
import { checkCommand } from './check.js'
import { copyCommand } from './copy.js'
import { diffCommand } from './diff.js'
import { doctorCommand } from './doctor.js'
import { envFileFlag } from './flags.js'
import { forkCommand } from './fork.js'
import { graphCommand } from './graph.js'
import { initCommand } from './init.js'
import { logsCommand } from './logs.js'
import { lsCommand } from './ls.js'
import { pruneCommand } from './prune.js'
import { rehearseCommand } from './rehearse.js'
import { remoteCommand } from './remote/index.js'
import { replayCommand } from './replay.js'
import { exitCodeOf, explain } from './report.js'
import { resumeCommand } from './resume.js'
import { runCommand } from './run.js'
import { answerCommand, cancelCommand, sendCommand } from './send.js'
import { serveCommand } from './serve.js'
import { showCommand } from './show.js'
import { sweepCommand } from './sweep.js'
import { exit, Screen } from './screen.js'
import { workerCommand } from './worker.js'
import { wrapCommand } from './wrap.js'

/** Parses the command line, runs its command, and ends the process. */
export async function main(args: string[]): Promise<never> {
  // A reader that has gone, such as `head`, is no reason to lose a run.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
  try {
    if (args[0] === 'run') throw new Refusal('usage', 'a flow needs no command. Leave out "run".')
    await parserOf(args).parseAsync()
  } catch (error) {
    new Screen().print(...explain(error))
    process.exitCode = exitCodeOf(error)
  }
  return exit()
}

export function parserOf(args: string[]): Argv {
  return yargs(args)
    .scriptName('stepbook')
    .locale('en')
    .parserConfiguration({ 'greedy-arrays': false, 'dot-notation': false, 'parse-positional-numbers': false })
    .options(envFileFlag)
    .command(runCommand)
    .command(wrapCommand)
    .command(resumeCommand)
    .command(sendCommand)
    .command(answerCommand)
    .command(cancelCommand)
    .command(workerCommand)
    .command(lsCommand)
    .command(showCommand)
    .command(logsCommand)
    .command(graphCommand)
    .command(diffCommand)
    .command(serveCommand)
    .command(forkCommand)
    .command(copyCommand)
    .command(pruneCommand)
    .command(replayCommand)
    .command(rehearseCommand)
    .command(sweepCommand)
    .command(checkCommand)
    .command(initCommand)
    .command(doctorCommand)
    .command(remoteCommand)
    .version(version())
    .alias('h', 'help')
    .strict()
    .wrap(Math.min(process.stdout.columns || 100, 120))
    .exitProcess(false)
    .fail((message: string | null, error: Error | undefined) => {
      throw message === null && error ? error : new Refusal('usage', `${message}\nSee stepbook --help.`)
    })
}
