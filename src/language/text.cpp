#include "graftwork/language/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "internal/base/helper_process.h"
#include "internal/base/text.h"
#include "internal/formats/python_json.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr const char* kTokenizerScript =
#include "language/tokenizer_host.py.inc"
    ;

// A larger file is sampled, since tokenizing takes a hundred times its size in memory.
constexpr size_t kBytesPerToken = 16;

std::string text_of_record(std::string_view line, size_t number) {
  try {
    const PythonJson record = parse_python_json(line);
    const PythonJson text = record.is_object() ? record.value("text", PythonJson()) : record;
    if (!text.is_string()) {
      throw Error(ErrorCode::InvalidInput, "is neither a string nor an object with a \"text\"");
    }
    return text;
  } catch (const Error& error) {
    throw error.located({}, fmt::format("line {}", number));
  }
}

std::vector<std::string> records_of(const std::string& content) {
  std::vector<std::string> texts;
  for (size_t number = 0; const auto part : std::views::split(content, '\n')) {
    const std::string_view line(part.begin(), part.end());
    ++number;
    if (line.find_first_not_of(" \t") != std::string_view::npos) {
      texts.push_back(text_of_record(line, number));
    }
  }
  return texts;
}

/// Cut at spaces, or else between letters.
std::vector<std::string> pieces_of(const std::string& content, size_t size) {
  std::vector<std::string> pieces;
  for (size_t begin = 0; begin < content.size();) {
    size_t end = std::min(content.size(), begin + size);
    const size_t space = std::string_view(content).substr(end, size).find(' ');
    end += space != std::string_view::npos ? space : 0;
    while (end < content.size() && (static_cast<unsigned char>(content[end]) & 0xC0) == 0x80) {
      ++end;
    }
    pieces.push_back(content.substr(begin, end - begin));
    begin = end;
  }
  return pieces;
}

template <typename T>
std::vector<T> evenly_chosen(std::vector<T> all, size_t most) {
  std::vector<T> chosen;
  const size_t count = std::min(most, all.size());
  for (size_t index = 0; index < count; ++index) {
    chosen.push_back(std::move(all[index * all.size() / count]));
  }
  return chosen;
}

std::vector<std::string> texts_in(const fs::path& path, const TextOptions& options) {
  const std::string content =
      absl::StrReplaceAll(read_text_file(path), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (content.find('\0') != std::string::npos) {
    throw Error(ErrorCode::InvalidInput, "is not text");
  }
  to_utf32(content);  // Or the tokenizer would get the blame for another encoding.
  const std::string extension = lower_case_extension(path);
  const size_t piece_bytes = kBytesPerToken * options.sequence_length;
  std::vector<std::string> texts;
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") {
    texts = records_of(content);
    std::erase_if(texts,
                  [](const std::string& text) { return absl::StripAsciiWhitespace(text).empty(); });
  } else {
    texts = content.size() / piece_bytes > static_cast<size_t>(options.max_sequences)
                ? pieces_of(content, piece_bytes)
                : std::vector{content};
  }
  return evenly_chosen(std::move(texts), options.max_sequences);
}

}  // namespace

struct Tokenizer::Host {
  explicit Host(const std::string& program)
      : python(program), process(program, kTokenizerScript, {"PYTHONDONTWRITEBYTECODE=1"}) {}

  Message ask(const Message& request) {
    const auto blame = [&](const std::string& deed) {
      return Error(ErrorCode::Io, deed + " while it ran the tokenizer", python);
    };
    return process.talk(blame, [&](const Channel& channel) {
      channel.send(request);
      return receive_reply(channel, python);
    });
  }

  std::string python;
  HelperProcess process;
};

Tokenizer::Tokenizer(const fs::path& folder, const std::string& python) {
  const fs::path file = folder / "tokenizer.json";
  if (!fs::exists(file)) {
    throw Error(ErrorCode::NotFound, "is missing, and text needs the model's own tokenizer", file);
  }
  host_ = std::make_unique<Host>(python);
  prefix_ = host_->ask(file.string()).get<Tokens>();
}

Tokenizer::~Tokenizer() = default;

Tokens Tokenizer::encode(const std::string& text) const { return host_->ask(text).get<Tokens>(); }

std::string Tokenizer::decode(const Tokens& tokens) const {
  return host_->ask(tokens).get<std::string>();
}

bool is_text_file(const fs::path& path) {
  const std::string extension = lower_case_extension(path);
  return !fs::is_directory(path) && extension != ".npz" && extension != ".npy";
}

std::vector<Tokens> read_sequences(const fs::path& path, const Tokenizer& tokenizer,
                                   const TextOptions& options) {
  const int64_t room = options.sequence_length - std::ssize(tokenizer.prefix());
  if (options.sequence_length < 2 || room < 1 || options.max_sequences < 1) {
    throw Error(ErrorCode::InvalidArgument, "text needs at least one sequence of two tokens");
  }
  std::vector<Tokens> sequences;
  try {
    for (const std::string& text : texts_in(path, options)) {
      const Tokens tokens = tokenizer.encode(text);
      // What is left over after whole sequences would only be a short one.
      const int64_t length = std::min(room, std::ssize(tokens));
      for (auto first = tokens.begin(); length != 0 && tokens.end() - first >= length;
           first += length) {
        Tokens& sequence = sequences.emplace_back(tokenizer.prefix());
        sequence.insert(sequence.end(), first, first + length);
      }
    }
  } catch (const Error& error) {
    throw error.located(path);
  }
  std::erase_if(sequences, [](const Tokens& sequence) { return sequence.size() < 2; });
  if (sequences.empty()) {
    throw Error(ErrorCode::InvalidInput, "has no text of two tokens or more", path);
  }
  return evenly_chosen(std::move(sequences), options.max_sequences);
}

std::vector<Sample> as_samples(const std::vector<Tokens>& sequences) {
  std::map<int64_t, Tokens, std::greater<>> by_length;
  for (const Tokens& sequence : sequences) {
    std::ranges::copy(sequence, std::back_inserter(by_length[std::ssize(sequence)]));
  }
  std::vector<Sample> sets;
  for (const auto& [length, tokens] : by_length) {
    sets.push_back({{"input_ids", reshape_tensor(Tensor::from_integers(tokens),
                                                 {std::ssize(tokens) / length, length})}});
  }
  return sets;
}

}  // namespace graftwork
