package dev.paceline.cli;

import java.nio.file.Path;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FlagsIT {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          trian                                   | trian
          demo --wokers 2                         | --wokers
          demo --workers 0                        | --workers must be at least 1
          demo --kill server                      | --kill
          demo --kill ps --copies 1               | --copies 2 or --checkpoints
          demo --copies 2 --ps 1                  | --ps 2 or more
          demo --copies 3                         | --copies must be at most 2
          demo --strategy sync --ps 1             | no parameter servers
          demo --data nowhere                     | there is no folder nowhere
          demo --export nowhere/weights           | --export: cannot write
          launch --workers 2 --min-workers 3 a    | --min-workers must be at most 2
          launch Absent.java                      | there is no file Absent.java
          server                                  | a server needs --task
          credentials --days 0 new                | can last 1 to 36500 days
          server --link-ports 9-1                 | 9-1 is not a range of ports
          """)
  void aWrongFlagIsOneLine(String line, String complaint, @TempDir Path folder) throws Exception {
    try (Command command = Command.start(folder, (Object[]) line.split(" ", -1))) {
      command.refuses(complaint);
    }
  }
}
