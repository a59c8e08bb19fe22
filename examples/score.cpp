// Scores two candidates with the ctr.onnx of docs/onnx.md.
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  Ort::Env environment;
  Ort::Session session(environment, "ctr.onnx", Ort::SessionOptions{});
  Ort::AllocatorWithDefaultOptions allocator;
  const int64_t rows = 2;

  const char* names[] = {"country", "ad", "bid"};
  const char* texts[][rows] = {{"FR", "FR"}, {"ad001", ""}};
  double bids[rows] = {0.4, NAN};

  std::vector<Ort::Value> inputs;
  for (auto& column : texts) {
    inputs.push_back(Ort::Value::CreateTensor(allocator, &rows, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING));
    inputs.back().FillStringTensor(column, rows);
  }
  inputs.push_back(Ort::Value::CreateTensor<double>(allocator.GetInfo(), bids, rows, &rows, 1));

  const char* output = "probability";
  auto answer = session.Run(Ort::RunOptions{}, names, inputs.data(), inputs.size(), &output, 1);
  for (int row = 0; row < rows; row++) std::printf("%.9f\n", answer[0].GetTensorData<double>()[row]);
}
