#include "tools/render/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include <cstdlib>

#include "core/base/text.h"
#include "tools/render/layout.h"

namespace placelab {
namespace {

struct Letter {
  size_t bytes = 1;
  size_t columns = 1;
  bool is_printable = false;
};

// A byte that starts no character stands alone.
Letter first_letter(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes =
      utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text), &code);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  if (bytes <= 0 || reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC) return {};
  return {static_cast<size_t>(bytes), static_cast<size_t>(utf8proc_charwidth(code)), true};
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for (Letter letter; !text.empty(); text.remove_prefix(letter.bytes)) {
    letter = first_letter(text);
    columns += letter.columns;
  }
  return columns;
}

std::string painted(const TextStyle& style, const std::string& text, std::string_view code) {
  return style.colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const Letter letter = first_letter(text);
    if (letter.is_printable) {
      safe += text.substr(0, letter.bytes);
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(letter.bytes);
  }
  return safe;
}

std::vector<std::string> wrapped(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  do {
    size_t end = 0;
    for (size_t columns = 0; end < text.size();) {
      const Letter letter = first_letter(text.substr(end));
      columns += letter.columns;
      if (columns > width && end > 0) break;
      end += letter.bytes;
    }
    const size_t space = text.substr(0, end + 1).rfind(' ');
    if (end < text.size() && space != std::string_view::npos && space > 0) end = space;
    lines.emplace_back(trimmed(text.substr(0, end), " "));
    text = trimmed(text.substr(end), " ");
  } while (!text.empty());
  return lines;
}

std::vector<std::string> paragraph(const TextStyle& style, const std::string& text, size_t indent) {
  constexpr size_t kMostLines = 5;
  const size_t width =
      style.width > 0 ? std::max<size_t>(style.width, 2 * kIndent) - indent : SIZE_MAX;
  std::vector<std::string> lines = wrapped(printable(text), width);
  if (lines.size() > kMostLines && !style.verbose) {
    lines.resize(kMostLines);
    lines.back() = "…";
  }
  for (std::string& line : lines) line.insert(0, indent, ' ');
  return lines;
}

std::vector<std::string> verdict_lines(const TextStyle& style, const std::string& text) {
  std::vector<std::string> lines = paragraph(style, text);
  for (std::string& line : lines) line = painted(style, line, "1");
  return lines;
}

std::vector<std::string> title_lines(const TextStyle& style, Severity severity,
                                     const std::string& title) {
  constexpr std::array<std::string_view, 3> kColours = {"1;31", "1;33", "36"};
  std::vector<std::string> lines = paragraph(style, title, kIndent);
  const std::string label(to_string(severity));
  lines[0].replace(0, label.size(),
                   painted(style, label, kColours.at(static_cast<size_t>(severity))));
  return lines;
}

TextStyle terminal_style() {
  if (isatty(STDOUT_FILENO) == 0) return {};
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
    return std::string_view(value != nullptr ? value : "");
  };
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return {.width = size.ws_col,
          .colour = variable("NO_COLOR").empty() && variable("TERM") != "dumb"};
}

std::string to_text(const Layout& layout) {
  std::string out;
  for (const auto& [title, lines, shown, left_out] : layout.sections) {
    if (!out.empty()) out += '\n';
    if (!title.empty()) out += printable(title) + '\n';
    size_t entries = 0;
    for (const std::string& line : lines) {
      entries += line.starts_with(' ') ? 0 : 1;
      if (title.empty() || entries <= shown)
        out += fmt::format("{}{}\n", title.empty() ? "" : "  ", printable(line));
    }
    entries += left_out;
    if (!title.empty() && entries > shown) out += fmt::format("  and {} more\n", entries - shown);
  }
  return out;
}

std::string in_columns(std::vector<std::vector<std::string>> table) {
  std::vector<size_t> widths(table[0].size());
  for (auto& cells : table) {
    for (size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], columns_of(cells[i] = printable(cells[i])));
  }
  std::string text;
  for (const auto& cells : table) {
    for (size_t i = 0; i + 1 < cells.size(); ++i)
      text += cells[i] + std::string(widths[i] - columns_of(cells[i]) + 2, ' ');
    text += cells.back() + '\n';
  }
  return text;
}

}  // namespace placelab
