// Reads the first handwritten digit of a file with @tensorflow/tfjs-node.
//
// Usage: node digits.js MODEL_FOLDER DIGITS_FILE

const fs = require('fs');
const tf = require('@tensorflow/tfjs-node');

async function main(folder, file) {
  const [label, ...pixels] = fs.readFileSync(file, 'utf8').split('\n')[0].split(' ').map(Number);
  const model = await tf.node.loadSavedModel(folder);
  const digit = tf.tidy(() => model.predict(tf.tensor(pixels, [1, 8, 8, 1])).argMax(1).dataSync()[0]);
  model.dispose();
  console.log(`libtensorflow ${tf.backend().binding.TF_Version} reads ${digit}, and the label says ${label}.`);
  process.exitCode = digit === label ? 0 : 1;
}

main(...process.argv.slice(2));
