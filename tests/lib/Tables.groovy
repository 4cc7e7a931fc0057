import groovy.json.JsonSlurper
import java.util.zip.GZIPInputStream

// Reads results for nf-test assertions.
class Tables {
    static List<String> readLines(path) {
        def stream = new FileInputStream(path.toString())
        return (path.toString().endsWith('.gz') ? new GZIPInputStream(stream) : stream).readLines('UTF-8')
    }

    static List<Map<String, String>> readRows(path) {
        def cells = readLines(path).findAll { !it.startsWith('##') }*.split('\t', -1)
        def header = cells.head().collect { it - ~/^#/ }
        return cells.tail().collect { row -> [header, row as List].transpose().collectEntries() }
    }

    static Map readJson(path) {
        return new JsonSlurper().parse(new File(path.toString()))
    }

    static String findBySuffix(List files, String suffix) {
        return files.find { it.endsWith(suffix) }
    }

    // The maximum absolute error in `fractions` against the demo's truth. A cell type that the truth lacks is expected to be 0.
    static double computeMaxError(fractions, projectDir) {
        def truth = readRows("${projectDir}/assets/demo/truth_all.tsv").collectEntries { [it.sample, it] }
        return readRows(fractions).collectMany { row ->
            row.findAll { it.key != 'sample' && it.value != 'NA' }.collect { type, value ->
                Math.abs(value.toDouble() - (truth[row.sample][type] ?: 0).toDouble())
            }
        }.max()
    }
}
