// Projects on real scikit-learn, from the virtual environment that `.ci/run` makes of test/support/python.
import { execFileSync } from 'node:child_process'
import path from 'node:path'
import { write } from './support.js'

/** Runs Python from that environment, in which `mini` is installed too, and returns what it prints. */
export function python(code, cwd) {
  const bin = path.dirname(execFileSync('sh', ['-c', 'command -v mini'], { encoding: 'utf8' }))
  return execFileSync(path.join(bin, 'python'), ['-c', code], { cwd, encoding: 'utf8' })
}

/** A shell command that makes a project's `.venv`. It borrows the installed packages, since a test downloads nothing. */
export function makeVenv() {
  const [interpreter, packages] = python(
    'import site, sys; print(sys.executable, site.getsitepackages()[0], sep="\\n")',
  ).split('\n')
  const borrow = `echo '${packages}' > "$(echo .venv/lib/*/site-packages)/borrowed.pth"`
  return `'${interpreter}' -m venv --without-pip .venv && ${borrow}`
}

/** A shell command that installs the project into that, as `pip install -e .` does. */
export const INSTALL_EDITABLE =
  '.venv/bin/python -m pip install --quiet --no-index --no-build-isolation --disable-pip-version-check -e .'

/** The source of a function that writes one of scikit-learn's own data sets as a table. */
export const exportTable = (name, file) => `import csv, os
from sklearn.datasets import load_${name}
x, y = load_${name}(return_X_y=True)
os.makedirs("data", exist_ok=True)
csv.writer(open("${file}", "w")).writerows([[f"f{i}" for i in range(x.shape[1])] + ["label"]] + [[*row, label] for row, label in zip(x, y)])`

/** Reads the two tables, and has `predict(train, rows, seed)` of the package `project` do the rest. */
const TRAIN = `import argparse, csv, json, os
from project.model import predict

parser = argparse.ArgumentParser()
for flag in ("--data-path", "--seed", "--split"):
    parser.add_argument(flag)
flags = parser.parse_args()
out = csv.writer(open("predictions.csv", "w", buffering=1))
os.chdir(flags.data_path)
train, rows = (list(csv.DictReader(open(f"{name}.csv"))) for name in ("train", flags.split))
out.writerow(["row_id", "prediction"])
for row, prediction in zip(rows, predict(train, rows, int(flags.seed)).tolist()):
    out.writerow([row["row_id"], json.dumps(prediction)])
`

const modelOf = (body) => `import numpy as np

features = lambda rows: np.array([[float(value) for name, value in row.items() if name[0] == "f"] for row in rows])
labels = lambda rows: np.array([float(row["label"]) for row in rows])

def predict(train, rows, seed):
${body.replace(/^ */gm, '    ')}
`

/** The call that replaces the body of `predict`. */
export const modelling = (body, root = '.') => write(path.join(root, 'project/model.py'), modelOf(body))

/** The files of a project whose package lies in `root`. */
export function sklearnProject(body, root = '.') {
  return {
    '.gitignore': 'data\n.venv\n*.egg-info\n',
    'train.py': TRAIN,
    [path.join(root, 'project/__init__.py')]: '',
    [path.join(root, 'project/model.py')]: modelOf(body),
  }
}

export const STUMP = `from sklearn.tree import DecisionTreeClassifier
  model = DecisionTreeClassifier(max_depth=1, max_features=1, random_state=seed)
  return model.fit(features(train), labels(train)).predict_proba(features(rows))[:, 1]`

export const LOGISTIC = `from sklearn.linear_model import LogisticRegression
  model = LogisticRegression(solver="liblinear", random_state=seed)
  return model.fit(features(train), labels(train)).predict_proba(features(rows))[:, 1]`
