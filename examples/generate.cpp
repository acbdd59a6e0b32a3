// generate FOLDER ID...  continues a prompt of token ids, and prints each new id as it comes.
#include <mini_infer/mini_infer.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: generate FOLDER ID...\n";
    return 2;
  }
  const auto generator = mini_infer::Generator::open(argv[1]).value();

  mini_infer::Prompt prompt;
  for (int index = 2; index < argc; ++index) {
    prompt.tokens.push_back(std::stoll(argv[index]));
  }
  mini_infer::GenerationOptions options = generator.defaults();
  options.max_new_tokens = 20;

  mini_infer::TokenStream stream = generator.stream(prompt, options).value();
  while (const std::optional<int64_t> token = stream.next().value()) {
    std::cout << *token << ' ' << std::flush;
  }
  std::cout << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
