import ai.djl.training.loss.Loss;
import dev.paceline.checkpoint.Safetensors;
import dev.paceline.data.Batch;
import dev.paceline.djl.DjlModel;
import dev.paceline.train.Predictor;
import java.nio.file.Path;
import java.util.Map;

/** {@code Predict MODULE WEIGHTS INPUTS OUTPUTS}: all but the module are safetensors files. */
public class Predict {
  public static void main(String[] args) {
    DjlModel model = DjlModel.torchScript(Path.of(args[0]), Loss::softmaxCrossEntropyLoss);
    Batch inputs = Batch.of(Safetensors.read(Path.of(args[2])).tensors());
    try (Predictor predictor = Predictor.load(model, Path.of(args[1]))) {
      Safetensors.write(Path.of(args[3]), predictor.predict(inputs), Map.of());
    }
  }
}
